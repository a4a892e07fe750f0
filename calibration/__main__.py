"""`python -m calibration` fits the judge again, and redraws its curves."""

import argparse

import numpy as np

from calibration import curves, training
from calibration.harvest import harvest, right_clean_doubts
from fastfilter.filter.judge import write

DOUBT_CASES = 12_000
# This share of the clean public tables that are fitted well gets a rival all the same.
NEEDLESS_RIVALS = 0.045


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="of the cases, for a quick trial")
    lessons = harvest(parser.parse_args().share)
    judge = training.train(lessons)
    doubt = np.quantile(right_clean_doubts(judge, DOUBT_CASES), 1 - NEEDLESS_RIVALS)
    write(judge._replace(doubt=doubt))
    curves.draw(judge, lessons)


if __name__ == "__main__":
    main()
