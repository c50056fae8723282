"""Explaining a verdict. Nothing here changes one."""
