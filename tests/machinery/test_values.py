import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeling.machinery.quantity import Quantity, parse_quantity
from kubeling.machinery.times import go_duration, human_duration, parse_duration
from tests.support.objects import container, pod


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("0.5", "500m"),
        ("1.5Gi", "1536Mi"),
        ("1000M", "1G"),
        ("1024", "1024"),
        ("12e3", "12e3"),
        (0.1, "100m"),
    ],
)
def test_quantities_come_back_in_canonical_form(api, core, written, canonical):
    body = pod("p", containers=[container(resources={"limits": {"memory": written}})])
    created = api.post(f"{core}/pods", body, dryRun="All").ok()
    assert created["spec"]["containers"][0]["resources"]["limits"] == {"memory": canonical}


@given(st.integers(-(10**27), 10**27), st.sampled_from(["decimal", "binary", "exponent"]))
def test_a_quantity_survives_being_written_out(nanos, style):
    assert parse_quantity(str(Quantity(nanos, style))).nanos == nanos


@given(st.integers(-(10**7), 10**7))
def test_a_duration_survives_being_written_out(seconds):
    assert parse_duration(go_duration(seconds)) == seconds


@pytest.mark.parametrize(
    ("seconds", "shown"), [(119, "119s"), (190, "3m10s"), (601, "10m"), (200_000, "2d7h")]
)
def test_ages_are_shown_as_kubectl_shows_them(seconds, shown):
    assert human_duration(seconds) == shown
