"""Print the coverage figures of docs/panels.md: `python -m asv_benchmarks.panel_report SEED`."""

import sys

from .benchmarks.dependent import CASES, coverage_of

if __name__ == "__main__":
    print("| Data | Lowest | Highest | Honest rows flagged |\n|---|---|---|---|")
    for case in CASES:
        *slopes, lost = 100 * coverage_of(case, int(sys.argv[1]), 2000)
        print(f"| {case} | {min(slopes):.1f} | {max(slopes):.1f} | {lost:.1f} |")
