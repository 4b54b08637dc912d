"""Print the seconds that pandas takes to write a CSV's rows to xlsx, once they are in memory."""

import sys
import time

import pandas

frame = pandas.read_csv(sys.argv[1], parse_dates=["Date"])
started = time.perf_counter()
frame.to_excel(sys.argv[2], index=False, engine="openpyxl")
print(time.perf_counter() - started)
