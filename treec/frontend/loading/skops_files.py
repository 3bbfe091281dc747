"""Load skops files. Each type that skops does not trust is resolved through the allow-list."""

import io
import json
import sys
import uuid
import zipfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from treec.errors import InvalidModelError, UntrustedModelError, import_optional
from treec.frontend.libraries import PICKLE_SUBSTITUTES
from treec.frontend.loading import tree_state
from treec.frontend.loading.allowlist import NameResolver, get_trust_hint
from treec.frontend.loading.versions import VERSION_KEY
from treec.frontend.placeholder import is_placeholder

_SCHEMA_FILE = "schema.json"


def is_zip_header(header: bytes) -> bool:
    return header.startswith(b"PK\x03\x04")


def load_skops(
    path: Path, resolver: NameResolver, check_size: Callable[[int], None], saved_versions: set[str]
) -> Any:
    """Load the file, adding its scikit-learn versions to `saved_versions` even on failure."""
    with zipfile.ZipFile(path) as archive:
        if _SCHEMA_FILE not in archive.namelist():
            raise InvalidModelError(
                f"{path} is a zip archive, not a skops file. Unpack the model first."
            )
        skops = import_optional("skops.io", "skops")
        check_size(sum(entry.file_size for entry in archive.infolist()))
        untrusted_types = set(skops.get_untrusted_types(file=path))
        trusted_types = set(untrusted_types) if resolver.trust else set()
        # skops resolves a type by importing it, so the placeholders need a temporary module.
        temporary_module = ModuleType(f"treec_placeholders_{uuid.uuid4().hex}")
        replaced_files: dict[str, bytes] = {}

        def rewrite_node(node: dict[str, Any]) -> dict[str, Any]:
            if isinstance(node.get(VERSION_KEY), dict):
                saved_versions.add(str(json.loads(node[VERSION_KEY]["content"])))
            if node.get("__loader__") == "TreeNode":
                replaced_files.update(_migrate_tree(node, archive))
            module, name = node.get("__module__"), node.get("__class__")
            qualified_name = f"{module}.{name}"
            if isinstance(module, str) and qualified_name in untrusted_types:
                resolved = resolver.resolve_name(module, str(name))
                if is_placeholder(resolved) or module in PICKLE_SUBSTITUTES:
                    setattr(temporary_module, qualified_name, resolved)
                    node.update(__module__=temporary_module.__name__, __class__=qualified_name)
                trusted_types.add(f"{node['__module__']}.{node['__class__']}")
            return node

        schema = json.loads(archive.read(_SCHEMA_FILE), object_hook=rewrite_node)
        replaced_files[_SCHEMA_FILE] = json.dumps(schema).encode()
        rewritten_archive = _copy_archive(archive, replaced_files)
    sys.modules[temporary_module.__name__] = temporary_module
    try:
        return skops.load(rewritten_archive, trusted=list(trusted_types))
    except skops.exceptions.UntrustedTypesFoundException:
        raise UntrustedModelError(
            f"{path} names a method, and treec runs no code that a file names. {get_trust_hint()}"
        ) from None
    finally:
        del sys.modules[temporary_module.__name__]


def _copy_archive(archive: zipfile.ZipFile, replaced_files: dict[str, bytes]) -> io.BytesIO:
    """Return an in-memory copy of `archive`, with `replaced_files` added or overwritten."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as copy:
        for name in {*archive.namelist(), *replaced_files}:
            copy.writestr(name, replaced_files.get(name) or archive.read(name))
    return buffer


def _migrate_tree(node: dict[str, Any], archive: zipfile.ZipFile) -> dict[str, bytes]:
    """Update the schema node of a `Tree` from before 1.10, and return the array files to write."""
    arguments = node["__reduce__"]["args"]["content"]
    if not tree_state.lacks_category_counts(len(arguments)):
        return {}
    nodes_entry = node["content"]["content"]["nodes"]
    nodes = np.load(io.BytesIO(archive.read(nodes_entry["file"])), allow_pickle=False)
    feature_count = json.loads(arguments[0]["content"])
    counts_file = f"n_categories_{feature_count}.npy"
    arguments.append({**nodes_entry, "file": counts_file, "__id__": None})
    return {
        nodes_entry["file"]: _serialize_array(tree_state.migrate_nodes(nodes)),
        counts_file: _serialize_array(tree_state.make_category_counts(feature_count)),
    }


def _serialize_array(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()
