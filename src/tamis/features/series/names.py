"""What the name of a column suggests about its role in a series."""

import re

_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_ID_WORDS = "id|uid|uuid|key|no|nr|number|code"

#: A time in whatever order the rows are, and a time if its values also rise.
TIMESTAMP = re.compile(r"time ?stamp|epoch|unix|(^| )ts( |$)")
TIME = re.compile(r"time|date|sec|step|year|day|^t$|^tick$|^cycle$| at$")
HOUR = re.compile(r"^(hour|hr|hour of day|hour ending)$")
CALENDAR_PART = re.compile(
    r"^(year|yr|quarter|month|mo|mnth|week|day|weekday|dow|doy|hour|hr|minute|second"
    r"|(day|week|hour) ?of ?(day|week|month|year))$"
)
COUNTER = re.compile(r"total|count|bytes|octets|packets|sum")
ROW_NUMBER = re.compile(r"^(index|idx|row|seq|sequence|offset|unnamed 0)( num(ber)?)?$")
IDENTIFIER = re.compile(rf"(^| )({_ID_WORDS})$")
#: A source of measurements.
SENSOR = re.compile(
    r"(^| )(sensor|device|host|server|node|instance|machine|meter|probe|station|metric|series"
    r"|channel|signal|variable|measurement|kpi|symbol|ticker|pod|container|asset|subject|patient)"
    rf"( ?({_ID_WORDS}|name))?$"
)
#: A label that describes one row, and not its source.
STATE = re.compile(
    r"(^| )(status|state|level|severity|label|class|flag|mode|phase|quality|condition|result"
    r"|anomaly|alarm|alert|error|fault|event|activity|weather|weekday|day|month|season|shift"
    r"|holiday|note|comment|message|msg|description|reason|unit|version)s?( code| name)?$|^is "
)
#: An identifier of one event, which never recurs.
EVENT = re.compile(
    r"(^| )(request|event|trace|span|order|transaction|session|message|record|reading|row)"
    rf" ?({_ID_WORDS})$|^(uuid|guid|message|msg|text|url|path)$"
)


def matches_name(pattern: re.Pattern[str], name: str) -> bool:
    """Return whether `pattern` occurs in the lowercase words of `name`, joined by spaces."""
    return bool(pattern.search(_WORD_BOUNDARY.sub(" ", name.replace("#", " no")).strip().lower()))
