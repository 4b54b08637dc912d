"""The veritally command."""
