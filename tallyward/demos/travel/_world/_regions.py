"""The names that people give to countries and states."""

from importlib.resources import files

from tallyward.demos.travel._world._spelling import key

# The first name of each is the one shown; the time zone database supplies all other countries.
_COUNTRIES = {
    "AE": "United Arab Emirates, UAE",
    "CD": "DR Congo, DRC",
    "CI": "Ivory Coast",
    "CZ": "Czechia",
    "DE": "Germany, Deutschland",
    "GB": "United Kingdom, UK, Great Britain, Britain",
    "KP": "North Korea",
    "KR": "South Korea, Korea",
    "MM": "Myanmar, Burma",
    "NL": "Netherlands, Holland",
    "TR": "Turkey, Türkiye",
    "US": "United States, USA, America, United States of America",
    "WS": "Samoa",
    "XK": "Kosovo",
}
_STATES = (
    "AL Alabama, AK Alaska, AZ Arizona, AR Arkansas, CA California, CO Colorado, CT Connecticut, "
    "DE Delaware, FL Florida, GA Georgia, HI Hawaii, ID Idaho, IL Illinois, IN Indiana, IA Iowa, KS Kansas, "
    "KY Kentucky, LA Louisiana, ME Maine, MD Maryland, MA Massachusetts, MI Michigan, MN Minnesota, "
    "MS Mississippi, MO Missouri, MT Montana, NE Nebraska, NV Nevada, NH New Hampshire, NJ New Jersey, "
    "NM New Mexico, NY New York, NC North Carolina, ND North Dakota, OH Ohio, OK Oklahoma, OR Oregon, "
    "PA Pennsylvania, RI Rhode Island, SC South Carolina, SD South Dakota, TN Tennessee, TX Texas, UT Utah, "
    "VT Vermont, VA Virginia, WA Washington, WV West Virginia, WI Wisconsin, WY Wyoming, "
    "AB Alberta, BC British Columbia, NS Nova Scotia, ON Ontario, QC Quebec, NSW New South Wales"
)
STATE_CODES = {key(state.split(" ", 1)[1]): state.split()[0].lower() for state in _STATES.split(", ")}
"""A state's key to its postal code."""


def load_countries() -> dict[str, list[str]]:
    """Each country's names by its ISO code. Reads a file."""
    table = files("tzdata").joinpath("zoneinfo", "iso3166.tab").read_text(encoding="utf-8")
    rows = [line.split("\t") for line in table.splitlines() if line and not line.startswith("#")]
    countries = {code: [name] for code, name in rows}
    for code, names in _COUNTRIES.items():
        countries[code] = names.split(", ") + countries.get(code, [])
    return countries
