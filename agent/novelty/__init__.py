"""Forecasts the signatures that a host has not had yet, from this site and the federation."""
