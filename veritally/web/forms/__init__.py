"""The pages' forms, on one base."""
