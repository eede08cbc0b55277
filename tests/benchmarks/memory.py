"""Private memory that the probe adds to a program, and the server's, as allocations and frees go by."""

from benchmarks.session import Session


def main(env, _folder):
    with Session(env, views=True) as session:
        for figures in session.run("many_events.py", 1_000_000, 3_000_000, 10_000_000):
            probe, server = figures["mib"], session.server_mib()
            print(f"{figures['events']:>10,} events: probe {probe:.1f} MiB, server {server:.1f} MiB", flush=True)
