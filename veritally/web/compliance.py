from django.http import HttpResponseNotFound
from django.urls import path

ROUTES = [path("compliance", HttpResponseNotFound, name="compliance")]
