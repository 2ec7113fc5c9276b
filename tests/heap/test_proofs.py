"""Memory is read after the sample, and whatever has happened since, a sure name must be true."""

from itertools import count

import pytest

from tests.heap.process import Process
from truestack.runtimes.v8.heap.heap_reasons import UNPROVED

_PATTERN = "^(a+)+é$"
compiled = pytest.mark.parametrize("name", ["sparkplug", "turbofan"])
each_tier = pytest.mark.parametrize("name", ["outermost", "sparkplug", "turbofan"])


@pytest.fixture(params=[20, 26, "24-aarch64"])
def process(request):
    return Process(request.param)


def _sample(process, name):
    """An earlier batch had this frame."""
    process.survey()
    assert process.sure_name(name) == name


def _replace(process, name):
    process.compile_scripts_again()
    process.rename(name, name.upper())


@each_tier
@pytest.mark.parametrize("collections", [1, 3])
@pytest.mark.parametrize("was_sampled", [True, False])
def test_code_that_stays_keeps_its_name(process, name, collections, was_sampled):
    if was_sampled:
        _sample(process, name)
    for _ in range(collections):
        process.collect()
    process.survey()
    assert process.sure_name(name) == name


@each_tier
@pytest.mark.parametrize("was_sampled", [True, False])
def test_replaced_code_is_unsure_until_a_later_sample(process, name, was_sampled):
    process.settle()
    if was_sampled:
        _sample(process, name)
    process.collect()
    _replace(process, name)
    process.survey()
    assert process.outermost(name).unsure == UNPROVED
    process.survey()
    assert process.sure_name(name) == name.upper()


@each_tier
@pytest.mark.parametrize("was_sampled", [True, False])
def test_code_replaced_after_the_survey_does_not_name_older_samples(process, name, was_sampled):
    if was_sampled:
        _sample(process, name)
    process.survey()
    process.collect()
    _replace(process, name)
    assert process.sure_name(name) == (name if was_sampled else None)


@compiled
def test_code_that_was_freed_or_moved_away_keeps_its_name(process, name):
    _sample(process, name)
    process.collect()
    process.free(name)
    process.survey()
    assert process.sure_name(name) == name
    process.survey()
    assert process.outermost(name) is None


@compiled
def test_new_code_may_have_come_and_gone_between_two_collections(process, name):
    process.settle()
    _sample(process, name)
    process.collect()
    _replace(process, name)
    process.collect()
    process.free(name)
    process.survey()
    assert process.outermost(name).unsure == UNPROVED


@compiled
def test_a_sample_inside_a_collection_is_of_the_code_from_before(process, name):
    _sample(process, name)
    process.begin_collection()
    process.survey()
    process.free(name)
    process.survey()
    assert process.sure_name(name) == name


@each_tier
def test_the_end_of_a_collection_counts_as_one(process, name):
    process.begin_collection()
    process.survey()
    process.end_collection()
    _replace(process, name)
    process.survey()
    assert process.outermost(name).unsure == UNPROVED


@each_tier
def test_a_collection_at_any_read_gives_no_wrong_name(name):
    reads = []
    counted = Process(26)
    counted.survey()
    counted.on_read = reads.append
    counted.outermost(name)
    # The earlier reads only search for the code's header.
    for moment in [*range(len(reads))][-60:]:
        process, left = Process(26), count(moment, -1)

        def interrupt(address, process=process, left=left):
            if next(left) == 0:
                process.collect()
                _replace(process, name)

        process.survey()
        process.on_read = interrupt
        assert process.sure_name(name) in (name, None), moment


def test_tables_that_were_copied_during_a_collection_are_not_trusted(process):
    header = process.header("turbofan")
    process.settle()

    def interrupt(address):
        if address == header.start:
            process.on_read = lambda address: None
            process.collect()
            process.rename("inlinedOnce", "INLINEDONCE")

    process.on_read = interrupt
    assert process.outermost("turbofan").unsure == UNPROVED
    process.rename("inlinedOnce", "inlinedOnce")
    for _ in range(2):
        process.survey()
    assert process.sure_name("turbofan") == "turbofan"
    shown = process.replay.frames([process.frame("turbofan")])
    assert shown[1].function.name == "inlinedOnce"


@pytest.mark.parametrize("was_sampled", [True, False])
def test_a_replaced_regular_expression_is_unsure(process, was_sampled):
    if was_sampled:
        process.survey()
        assert process.sure_name("regexp") == f"/{_PATTERN}/"
    process.collect()
    process.rename(_PATTERN, _PATTERN.upper())
    process.survey()
    assert process.sure_name("regexp") is None


def test_a_regular_expression_that_stays_keeps_its_pattern(process):
    for _ in range(3):
        process.survey()
        assert process.sure_name("regexp") == f"/{_PATTERN}/"
        process.collect()


@each_tier
@pytest.mark.parametrize("was_sampled", [True, False])
def test_a_worker_does_not_name_the_samples_of_one_that_had_its_addresses(
    process, name, was_sampled
):
    process.settle()
    if was_sampled:
        _sample(process, name)
    process.start_another_worker()
    process.rename(name, name.upper())
    process.survey()
    assert process.sure_name(name) is None
    process.survey()
    process.survey()
    assert process.sure_name(name) == name.upper()


@each_tier
def test_a_worker_may_be_replaced_between_the_survey_and_the_read(process, name):
    process.settle()
    process.start_another_worker()
    process.rename(name, name.upper())
    assert process.sure_name(name) is None


@each_tier
@pytest.mark.parametrize("end", [Process.exit, Process.tear_down])
def test_known_code_names_the_last_samples(process, name, end):
    _sample(process, name)
    end(process)
    process.survey()
    assert process.sure_name(name) == name


@each_tier
def test_code_that_was_never_read_has_no_name_after_an_exit(process, name):
    process.exit()
    process.survey()
    assert process.outermost(name) is None


def test_new_code_that_cannot_be_copied_still_casts_doubt_on_the_old(process):
    process.settle()
    _sample(process, "turbofan")
    process.collect()
    _replace(process, "turbofan")
    translations = process.memory.array(
        process.header("turbofan").fields[process.memory.layout.code_deopt_data // 8]
    )[0]
    process.space.put(translations - 1, 0)
    process.survey()
    assert process.sure_name("turbofan") is None
