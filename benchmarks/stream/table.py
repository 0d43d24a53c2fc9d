"""The results as a Markdown table."""

CONTENDERS = ("retainer", "peer", "plain_faust")


def print_table(results):
    far, near, waits = results["far_apart"], results["side_by_side"], results["latency"]
    sizes = results["redis_bytes"]

    def of(runs, *path):
        values = [runs.get(name) for name in CONTENDERS]
        for key in path:
            values = [value and value[key] for value in values]
        return values

    rate = f"{waits['peer']['events_per_s']:,.0f} events/s"
    rows = {
        "Events/s, far apart": of(far, "events_per_s"),
        "Events/s, side by side": of(near, "events_per_s"),
        f"Event to alert at {rate}, p50 ms": of(waits, "p50_ms"),
        f"Event to alert at {rate}, p99 ms": of(waits, "p99_ms"),
        "Scores per event, far apart": of(far, "scores_per_event"),
        "Scores per event, side by side": of(near, "scores_per_event"),
        "Worker CPU per event, µs": of(far, "cpu_us", "worker"),
        "Model server CPU per event, µs": of(far, "cpu_us", "model"),
        "Redis CPU per event, µs": of(far, "cpu_us", "redis"),
        "Kafka CPU per event, µs": of(far, "cpu_us", "kafka"),
        "Worker memory, MB": of(far, "worker_mb"),
        "Redis bytes per subscriber": [sizes["retainer"], sizes["retainer"], sizes["plain_faust"]],
        "The same with cached summaries": [sizes["with_cache"], None, None],
    }
    print(f"\n{results['simulated_subscribers']:,} simulated subscribers\n")
    print(
        "| Measure | Retainer | Tuned peer | Plain Faust | Retainer ÷ peer |\n|---|--:|--:|--:|--:|"
    )
    for title, values in rows.items():
        cells = ["" if value is None else f"{value:,.{2 if value < 2 else 0}f}" for value in values]
        ratio = f"{values[0] / values[1]:.2f}" if values[1] else ""
        print(f"| {' | '.join([title, *cells, ratio])} |")
    difference = max(far["largest_difference"], near["largest_difference"])
    print(f"\nRetainer ÷ plain Faust: {results['speedup_over_plain_faust']:.1f}.")
    print(f"All three give the same probabilities, to {difference:.1e}.")
    settings = [runs["peer"]["setting"] for runs in (far, near, waits)]
    print("The peer's best settings (far apart; side by side; latency):", "; ".join(settings))
