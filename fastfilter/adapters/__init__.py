"""scikit-learn estimators and formulas, as thin layers over the public calls."""
