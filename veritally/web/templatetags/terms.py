"""Explaining a page's jargon on the page."""

from django import template

from veritally.reports.glossary import GLOSSARY

register = template.Library()


@register.filter
def meaning(word: str) -> str:
    return GLOSSARY.get(word, "")


@register.inclusion_tag("parts/terms.html")
def terms(*words: str) -> dict[str, list[tuple[str, str]]]:
    return {"terms": [(word, GLOSSARY[word]) for word in words]}
