"""Kernel models of raw tables, which choose all their settings themselves."""
