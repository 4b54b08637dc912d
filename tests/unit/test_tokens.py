"""Telling kinds of tokens by their names."""

import pytest

from veritally.formats import tokens
from veritally.formats.charges import Findings
from veritally.formats.columns import Columns, Conventions
from veritally.formats.counting import row_counter, style_of


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("input", "promptTokenCount gen_ai.usage.input_tokens llm.token_count.prompt tokens_in INPUTTOKENS"),
        ("cache_read", "cachedInputTokens input_tokens.cached prompt_cache_hit_tokens cachedContentTokenCount"),
        ("cache_write", "cache_creation.input_tokens inputTokenDetails.cacheWriteTokens input_cache_creation"),
        ("cache_write_1h", "cacheDetails.1h.inputTokens input_ephemeral_1h_input_tokens cacheWrite1hTokens"),
        ("cache_write_other", "cache_write_tokens_details.ttl_24h_tokens"),
        ("audio_input", "input_token_details.audio_tokens input_modality_4 promptTokensDetails.AUDIO.tokenCount"),
        ("reasoning", "thoughtsTokenCount completion_details.reasoning output_tokens_details.thinking_tokens"),
        ("web_searches", "server_tool_use.web_search_requests prompt_tokens_details.web_search_requests"),
        (tokens.HARMLESS, "queue_time max_tokens tokens_per_second cache_ttl server_tool_use.web_fetch_requests"),
        (None, "citation_tokens audio_duration num_sources_used input_hologram_tokens"),
    ],
)
def test_a_kind_is_known_by_its_words(kind, names):
    assert {name: tokens.meaning(name).kind for name in names.split()} == dict.fromkeys(names.split(), kind)


def test_a_tables_token_columns_are_told_from_the_rest():
    titles = ["Prompt", "Cached Tokens", "cache_read_input_tokens", "Odd tokens", "Token cost", "Max tokens", "Team"]
    assert {title: (its.kind, its.on_top) for title, its in tokens.token_columns(titles).items()} == {
        "Cached Tokens": ("cache_read", False),
        "cache_read_input_tokens": ("cache_read", True),
        "Odd tokens": (None, False),
    }


def test_a_columns_name_shows_whether_its_tokens_come_on_top():
    titles = ["Input Tokens", "Cached tokens", "ephemeral_1h_input_tokens", "Odd tokens"]
    row = row_counter(Columns(titles, Conventions(), Findings()), style_of(titles))(["100", "30", "1,000", "5"])
    assert (row.input, row.detail()) == (1100, {"cache_read": 30, "cache_write_1h": 1000, "unread": ["Odd tokens"]})
