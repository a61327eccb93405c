"""Colour, contrast and background: functions that change the values of pixels."""
