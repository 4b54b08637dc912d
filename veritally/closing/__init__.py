"""Invoices, reconciliation, the month-end close and ERP batches."""
