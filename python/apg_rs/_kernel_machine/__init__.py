"""What the SVMs and kernel ridge share as estimators: scoring, saving and exporting."""
