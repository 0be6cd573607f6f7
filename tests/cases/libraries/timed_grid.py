"""Compare penalties, and keep the tables of the search."""
import hashlib

import pandas as pd
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate

X, y = make_classification(300, 10, random_state=0)
search = GridSearchCV(LogisticRegression(), {"C": [0.01, 0.1, 1]}, cv=3).fit(X, y)
results = pd.DataFrame(search.cv_results_)
folds = cross_validate(search.best_estimator_, X, y, cv=3)
table = pd.DataFrame(folds)

print(results[["param_C", "mean_test_score"]])
print(f"accuracy {table.test_score.mean():.3f}")
print("final", hashlib.sha256(search.best_estimator_.coef_.tobytes()).hexdigest()[:16])
