"""Save the generated files of the model fixtures, to compare two commits with `diff -r`.

    PYTHONPATH=tests python -m support.save_generated_files
        DIRECTORY [--core] [--target NAME]... [--match PATTERN]

A refactoring must leave these bytes unchanged.
"""

import argparse
import warnings
from fnmatch import fnmatchcase
from pathlib import Path

import treec
from support.models import CORE_FIXTURES, get_fitted_model, get_fixture_params

TARGETS = ["python", "c", "sql", "onnx"]
DIALECTS = "sqlite postgres mysql clickhouse spark bigquery snowflake tsql".split()
# The core fixtures are also compiled with each of these options.
VARIANTS = {
    "python": [{"optimize": "speed"}, {"optimize": "readable"}],
    "c": [{"optimize": form} for form in ("speed", "size", "readable")],
    "sql": [
        *({"dialect": dialect} for dialect in DIALECTS),
        *({"form": form} for form in ("view", "expression", "function", "dbt")),
        *({"form": "function", "dialect": dialect} for dialect in ("postgres", "mysql", "tsql")),
    ],
    "onnx": [{"opset": 15}, {"skl2onnx_io": True}, {"output": "raw"}],
}


def save_files(name, target, options, directory):
    model, X = get_fitted_model(name)
    directory /= Path(
        name, "-".join([target, *(f"{key}={value}" for key, value in options.items())])
    )
    try:
        treec.compile(model, target, example=X, **options).save(directory)
    except treec.TreecError:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "rejected").touch()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--core", action="store_true", help="only the core fixtures")
    parser.add_argument("--target", action="append", choices=TARGETS)
    parser.add_argument("--match", default="*", help="a pattern of fixture names")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for (name,), _, _ in [*get_fixture_params(), *get_fixture_params(everywhere=False)]:
        if fnmatchcase(name, arguments.match) and (name in CORE_FIXTURES or not arguments.core):
            for target in arguments.target or TARGETS:
                for options in [{}, *(VARIANTS[target] if name in CORE_FIXTURES else ())]:
                    save_files(name, target, options, arguments.directory)


if __name__ == "__main__":
    main()
