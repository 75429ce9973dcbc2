"""Calibrations written by hand, to go with the profiles in profiles.py."""

import json

from support.profiles import header


def figure(value, margin=0):
    return {"value": value, "margin": margin}


def regime(calls_per_s, call_ns=500, switch_ns=200, receive_bias_ns=-300):
    return {
        "calls_per_s": calls_per_s,
        "call_overhead_ns": figure(call_ns),
        "switch_overhead_ns": figure(switch_ns),
        "bystander_call_ns": figure(250),
        "bias_ns": {
            "receive": figure(receive_bias_ns),
            "accept": figure(-1000),
            "other": figure(100),
        },
        "empty_accept_bias_ns": figure(-3000),
        "empty_accept_share": 0.25,
        "pairs": 100,
        "empty_pairs_ns": figure(0, 10),
        "reference_ns": {},
        "precision": {},
        "calls_made": 1000,
        "calls_miscounted": 0,
        "throughput_lost": None,
        "p99_added_ns": figure(0, 10),
    }


def calibration(**changes):
    return {
        "type": "calibration",
        "tracer": "libbpf",
        "probe_build": None,
        "host": header()["host"],
        "measured_at": "2026-03-01T12:00:00Z",
        "method": "windows",
        "conclusive": True,
        "hot": regime(100_000),
        "cold": regime(1_000),
    } | changes


def as_file(*calibrations):
    return json.dumps({"format": 1, "calibrations": calibrations})
