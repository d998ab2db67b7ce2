"""Reads the corpus's texts. Each has the parts "calibration" and "eval"."""

import csv

from bench import models

TEXT = models.CORPUS.parent / "text"


def sst2(part: str) -> list[tuple[str, int]]:
    """Sentences, each with 1 if its sentiment is positive."""
    rows = (line.split("\t") for line in (TEXT / f"sst2.{part}.tsv").read_text().splitlines())
    return [(sentence, int(label)) for sentence, label in rows]


def sentences(part: str) -> list[str]:
    return [sentence for sentence, _ in sst2(part)]


def stsb(part: str) -> list[tuple[str, str, float]]:
    """Pairs of sentences, each with their similarity from 0 to 5."""
    with (TEXT / f"stsb.{part}.csv").open(newline="") as file:
        return [(first, second, float(score)) for first, second, score in csv.reader(file)]


def paragraphs(part: str) -> list[str]:
    lines = map(str.strip, (TEXT / f"wikitext.{part}.txt").read_text().splitlines())
    return [line for line in lines if line and not line.startswith("=")]
