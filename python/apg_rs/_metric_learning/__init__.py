"""Learning a linear map under which neighbours share their class."""
