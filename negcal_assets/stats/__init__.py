"""AUROC, the logistic solver, composition, the nested estimator, verdicts and panel statistics."""
