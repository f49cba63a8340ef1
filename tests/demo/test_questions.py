"""What is missing or ambiguous is asked, and the answer is merged in."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tallyward import InvalidInput
from tallyward.demos.travel import REQUEST
from tallyward.demos.travel._messages import Trip
from tallyward.demos.travel._reading import Question


@pytest.mark.parametrize(
    ("right", "wrong", "says", "answer"),
    [
        ("From Berlin,", "", "Which city do you leave from?", "berlin"),
        ("From Berlin,", "", "Which city do you leave from?", "I live in Berlin"),
        ("Berlin", "TXL", "no airport for 'TXL'", "BER"),
        ("in Tokyo", "", "Which city do you want to go to?", "Tokyo"),
        ("Tokyo", "Atlantis", "no airport for 'Atlantis'", "Tokyo"),
        ("Tokyo", "New Tokyo", "no airport for 'New Tokyo'", "Tokyo"),
        ("Tokyo", "Tokyyo", "1. Tokyo, Japan", "yes"),
        ("Tokyo", "Tokyo, Italy", "no airport for 'Tokyo, Italy'", "1"),
        ("Tokyo", "Japan", "Japan is more than one place", "tokyo"),
        ("Tokyo", "Tokyo and Kyoto", "2. Kyoto, Japan", "1"),
        ("Tokyo", "Berlin", "No flight goes from Berlin to Berlin", "Tokyo"),
        ("for 7 days", "", "How many days", "7"),
        ("7 days", "a few days", "How many days", "a week"),
        ("7 days", "5-7 days", "not one whole number", "seven"),
        ("7 days", "0 days", "1 to 90 nights", "6 nights"),
        ("7 days", "400 days", "1 to 90 nights", "7"),
        ("7 days", "7 days or 3 nights", "more than one length", "7"),
        ("in March", "", "When do you want to leave?", "March"),
        ("in March", "in 2027", "Which month of which year?", "March 2027"),
        ("in March", "in spring", "When do you want to leave?", "in march"),
        ("in March", "in March 2020", "too late", "March"),
        ("in March", "on 2026-03-10", "not in the future", "March"),
        ("in March", "on February 30", "cannot find those dates", "March"),
        ("in March", "in March 2090", "not on sale", "March"),
        ("in March", "before March 10", "On which day", "March"),
        (", within €1,500", "", "What may the whole trip cost?", "1500 euros"),
        ("€1,500", "1500", "Which currency is the 1,500 in?", "€"),
        ("€1,500", "1500 kr", "4. SEK", "euros"),
        ("€1,500", "6000 AED", "no rate for AED", "€1500"),
        ("€1,500", "€0", "cannot use", "1500"),
        ("€1,500", "-€500", "cannot use", "1500"),
        ("€1,500", "€1500.505", "cannot use", "1500"),
        ("€1,500", "€200 a night", "is a rate", "1500"),
        ("€1,500", "€900 or €1500", "€900 and €1500", "1500"),
        ("book me", "book us", "How many people", "1"),
        ("book me", "for 40 people book", "1 to 9", "just me"),
        ("flights", "one-way flights", "only book return flights with a hotel", "yes"),
    ],
)
def test_one_flaw_is_one_question_and_its_answer_mends_it(read, right, wrong, says, answer):
    request = REQUEST.replace(right, wrong)
    assert says in str(read(request))
    assert read(request, answer) == read(REQUEST)


def test_an_empty_request_is_asked_part_by_part(read):
    answers = ["Tokyo", "Berlin", "March", "7", "1500", "EUR"]
    topics = [read("", *answers[:given]).topic for given in range(len(answers))]
    assert topics == ["destination", "origin", "dates", "length", "amount", "currency"]
    assert read("", *answers) == read("hello", REQUEST) == read(REQUEST)


def test_an_answer_that_does_not_help_is_asked_again(read):
    request = REQUEST.replace("in March", "")
    assert read(request, "sometime in the dry season") == read(request)


@pytest.mark.parametrize("answer", ["Illinois", "springfield, il", "SPI"])
def test_namesakes_are_listed_to_choose_from(read, answer):
    request = REQUEST.replace("Tokyo", "Springfield")
    assert {"Springfield, Illinois, United States", "Springfield, Missouri, United States"} <= set(
        read(request).options
    )
    assert read(request, answer).destination.airports == ("SPI",)


@pytest.mark.parametrize(
    ("answer", "day"), [("1", "2027-04-03"), ("2", "2027-03-04"), ("March", "2027-03-04")]
)
def test_a_date_that_reads_two_ways_is_asked(read, answer, day):
    request = REQUEST.replace("in March", "on 03/04/2027")
    assert list(read(request).options) == ["3 April 2027", "4 March 2027"]
    assert [str(day) for day in read(request, answer).dates.leave_on] == [day]


def test_either_side_can_win_when_dates_and_length_disagree(read):
    request = "Berlin to Rome, 10 days, March 10-15, €900"
    assert "disagree" in str(read(request))
    assert str(read(request, "1").dates.return_on) == "2027-03-15"
    assert read(request, "2").dates.nights == 9


def test_half_a_trip_is_refused_if_the_traveller_insists(read):
    with pytest.raises(InvalidInput, match="only books return flights with a hotel"):
        read(f"{REQUEST} No hotel.", "no")


def test_a_request_has_a_longest_length(read):
    assert read(REQUEST.ljust(2000, "!")) == read(REQUEST)
    with pytest.raises(InvalidInput, match="at most 2,000 characters"):
        read(REQUEST.ljust(2001, "!"))


PIECES = (
    "from|to|in|for|on|and|a|the|next|Berlin|Tokyo|New|Paris|TX|Springfield|Japan|NRT|March|may|Feb|Friday|week|"
    "weekend|days|nights|months|people|each|€|kr|EUR|dollars|k|thousand|two|0|1|7|29|31st|99|1,500|2027|9999|0000|"
    "03/04|1.2.|2027-13-45|0001-01-01|9999-12-31|-|,|.|(|'|İ|ß|²|٣|\x00|東京"
)
phrases = st.builds(
    str.join, st.sampled_from([" ", ""]), st.lists(st.sampled_from(PIECES.split("|")), max_size=9)
)


@settings(max_examples=300, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    start=st.sampled_from(["", "Oslo to Rome ", "Oslo to Rome 3 days in May "]), rest=phrases, answer=phrases
)
def test_any_text_gives_a_trip_or_a_question(read, start, rest, answer):
    assert isinstance(read(start + rest, answer), Trip | Question)
