from django.http import HttpResponseNotFound
from django.urls import path

ROUTES = [path("gate", HttpResponseNotFound, name="gate")]
