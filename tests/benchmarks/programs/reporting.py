"""Hands figures to the benchmark that started this program."""

import json
import sys

import psutil


def report(**figures):
    print(json.dumps(figures), file=sys.__stdout__, flush=True)
    sys.stdin.readline()


def resident_mib():
    return psutil.Process().memory_info().rss / (1 << 20)
