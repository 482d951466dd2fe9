"""Runs Python cells in their box, on any Python from 3.8 on. `main` is where it starts.

kern-cell sends these modules to the box, where `bootstrap` loads them. They import only what a bare
interpreter has loaded or has built in, which leaves every other name to the workspace. So they quote their
annotations, and import `typing` only for the type checker.
"""
