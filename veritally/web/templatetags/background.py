"""Saying on a page that background work is late."""

from django import template

from veritally import heartbeat

register = template.Library()
register.simple_tag(heartbeat.lateness, name="lateness")
