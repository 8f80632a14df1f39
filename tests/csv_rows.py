"""CSV files as rows of dicts, by Python's own reader and writer."""

import csv


def read_rows(path, **dialect):
    with open(path, newline="") as file:
        return list(csv.DictReader(file, **dialect))


def write_rows(path, rows):
    rows = list(rows)
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
