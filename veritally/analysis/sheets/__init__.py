"""The workbook's sheets for management: a summary with charts, and the schedules behind it."""
