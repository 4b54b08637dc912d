"""One handler for each kind of request. `base.py` says what a handler may decide."""
