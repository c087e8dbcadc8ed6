"""On PYTHONPATH in tests: a deprecated API is an error in every process that a test starts."""

import warnings

# Appended, so that a command's own -W filter takes precedence, as it does for users.
warnings.filterwarnings("error", category=FutureWarning, append=True)
for category in (DeprecationWarning, PendingDeprecationWarning):
    warnings.filterwarnings("error", category=category, module="negcal_assets")
