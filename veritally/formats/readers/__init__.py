"""What holds the rows: CSV, workbooks, JSON and protobuf. A reader knows no vendor's columns."""
