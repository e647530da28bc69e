"""The benchmarks' arithmetic and fixtures. `./run bench` itself is too slow for the tests."""

import pytest
from django.core.management import CommandError, call_command

from benchmarks import history, results, rig, suite
from rehearsal.stage import apply_tables
from throttling.models import Arrival, GateTotal


@pytest.mark.parametrize(
    ("moments", "share"),
    [
        ([0, 0, 1, 1, 2, 2], 1),
        ([0, 0.5, 1, 1.5, 2], 1),
        ([0, 0, 2, 2, 4], 0.5),
    ],
)
def test_allowance_is_measured_over_whole_windows(moments, share):
    assert rig.allowance_used(moments, count=2, seconds=1) == share


@pytest.mark.parametrize("old", ["", "old\n"])
def test_a_table_replaces_only_its_own_block(tmp_path, old):
    page = tmp_path / "page.md"
    page.write_text(f"<!-- a -->\n{old}<!-- end -->\n<!-- b -->\nkept\n<!-- end -->\n")

    results.publish(page, name="a", text=results.table([results.Row("Sum", "1 ms", is_met=False)]))

    assert page.read_text().splitlines()[2:] == [
        "| Work | Spillway | Met    |",
        "| ---- | -------- | ------ |",
        "| Sum  | 1 ms     | **no** |",
        "",
        "<!-- end -->",
        "<!-- b -->",
        "kept",
        "<!-- end -->",
    ]


def test_each_row_comes_from_the_run_in_which_it_was_the_median():
    cells = [(8.3, "p99 1.2 s"), (6.1, "p99 900 ms"), (7.0, "p99 86 ms")]
    runs = [[results.Row("Gate", "", ratio=ratio), results.Row("Action", p99)] for ratio, p99 in cells]

    assert results.medians(runs) == [runs[2][0], runs[1][1]]
    assert results.medians(runs[:2]) == [runs[1][0], runs[0][1]]


def test_every_benchmark_has_its_place_in_the_docs():
    assert [name for name in suite.BENCHMARKS if f"<!-- {name} -->" not in suite.PAGE.read_text()] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gates"], "no benchmark gates"),
        (["--scale=0"], "--scale is"),
        (["--runs=0"], "--runs is"),
        (["--scale=0.5", "--write"], "full size"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(CommandError, match=message):
        call_command("bench", *arguments)


@pytest.mark.django_db(transaction=True)
def test_the_seeded_history_fits_the_schema_and_the_console(sandbox, client_as):
    apply_tables(gate=history.GATES[:2], vendor=[history.VENDOR])
    history.add_suppressions(10)
    history.add_arrivals(700, days=5)
    history.add_quarantined(10)
    history.add_jobs(10, days=5)
    history.add_sends(10, days=5)
    history.add_queued(10)
    history.add_planned(history.add_draft(100), 10)

    page = client_as("Viewer").get("/admin/lookup/", {"q": history.address(1)})

    assert Arrival.objects.held().count() == 30
    assert sum(GateTotal.objects.filter(part="").values_list("total", flat=True)) == 600
    assert len(page.context["timeline"]) > history.VISITS_PER_PERSON
