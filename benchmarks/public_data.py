"""Loads the public datasets for the benchmarks from the directory that TREEC_DATA names."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

# Dataset name -> (file name, label column).
DATASETS = {
    "adult": ("adult.csv.gz", "class"),
    "ames": ("ames.csv.gz", "Sale_Price"),
    "california": ("california_housing.csv.gz", "median_house_value"),
    "churn": ("bank_churn.csv", "Exited"),
    "diamonds": ("diamonds.csv.gz", "price"),
    "letter": ("letter.csv", "letter"),
    "titanic": ("titanic.csv", "Survived"),
}


def get_data_path(file_name):
    return Path(os.environ["TREEC_DATA"]) / file_name


def load_dataset(name, preprocess=lambda frame: frame, **read_options):
    """Return the shuffled features and labels, after applying `preprocess` to the frame."""
    file_name, label = DATASETS[name]
    frame = preprocess(pd.read_csv(get_data_path(file_name), **read_options)).sample(
        frac=1, random_state=0
    )
    return frame.drop(columns=label), frame[label]


def load_encoded_dataset(name):
    """Return the shuffled features and labels, with strings as integer codes. NaN stays NaN."""

    def encode_strings(frame):
        for column in frame.select_dtypes(exclude="number"):
            codes = pd.factorize(frame[column], sort=True)[0]
            frame[column] = codes if codes.min() >= 0 else np.where(codes < 0, np.nan, codes)
        return frame

    return load_dataset(name, encode_strings)
