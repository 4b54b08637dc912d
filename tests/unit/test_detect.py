"""Telling a file's format."""

import pytest

from veritally.formats.columns import column_key
from veritally.formats.detect import detect


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("date,cost,currency,service", "generic"),
        ("Date,ServiceName,ResourceGroup,Cost,Currency", "generic"),
        ("timestamp,name,cost,currency,project_id", "generic"),
        ("date,service,cost,total costs", "generic"),
        ("Total costs,120", None),
        ("Service,Seats,Total cost", None),
        ("Month,OpenAI ($),Total costs($)", None),
        ("date,sku,gross_amount,net_amount", None),
        ("usage_date,provider,cost,cost_usd,currency", None),
        (",Total costs($)", "aws-cost-explorer"),
        ("team,Prod($),prod($),Total costs($)", "aws-cost-explorer"),
    ],
)
def test_a_sheet_of_ones_own_is_not_taken_for_a_vendors(header, name):
    found = detect(set(map(column_key, header.split(","))) - {""}, header.split(","))
    assert (found and found.name) == name
