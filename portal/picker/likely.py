"""Which HubSpot property a field probably belongs in. A wrong pair does more harm than a missing one."""

from collections.abc import Iterable, Mapping

from core.connections.samples import Field, words
from core.text.emails import parse_addresses
from portal.properties import Definition, coerce

_OTHER_NAMES = {
    "email": "emailaddress mail workemail primaryemail businessemail emails emailaddresses",
    "firstname": "first givenname forename fname namefirst namegiven",
    "lastname": "last familyname surname lname namelast namefamily",
    "company": "companyname organization organisation organizationname org employer accountname",
    "jobtitle": "title position",
    "phone": "phonenumber telephone workphone businessphone",
    "mobilephone": "mobile cellphone cell mobilenumber",
    "zip": "zipcode postcode postalcode",
    "state": "province region",
    "address": "street streetaddress address1",
    "website": "websiteurl homepage",
    "name": "companyname",
    "domain": "companydomain",
}
# What is inside these still describes the record itself. In `owner.email`, it is someone else's.
_WRAPPERS = frozenset(
    {"address", "answers", "attributes", "contact", "customfields", "data", "defaultaddress", "fields"}
    | {"location", "mergefields", "node", "person", "profile", "properties", "result", "user"}
)


def pairs(fields: Iterable[Field], properties: Mapping[str, Definition]) -> dict[str, str]:
    """Path: property. No property occurs twice; the field nearest the top of the record gets it."""
    by_name = {
        other: name for name, others in _OTHER_NAMES.items() if name in properties for other in others.split()
    }
    by_name |= {_plain(each.label): name for name, each in properties.items()}
    by_name |= {_plain(name): name for name in properties}
    filled = [field for field in fields if field.values]
    paths: dict[str, str] = {}
    for field in sorted(filled, key=lambda field: len(field.names)):
        name = by_name.get(_own_name(field) or "-")
        if name and _suits(field, name):
            paths.setdefault(name, field.path)
    addresses = [field for field in filled if _suits(field, "email")]
    if "email" in properties and len(addresses) == 1 and addresses[0].path not in paths.values():
        paths.setdefault("email", addresses[0].path)
    return {path: name for name, path in paths.items()}


def option(text: str, definition: Definition) -> str:
    """The dropdown's option that is `text` but for case and punctuation, or ""."""
    if fitted := coerce({definition.name: text}, {definition.name: definition}).values:
        return fitted[definition.name]
    if any(map(str.isdigit, text)) or not _plain(text):  # In 1-5 or <10, the signs are the meaning.
        return ""
    alike = (
        value for value, label in definition.options.items() if _plain(text) in map(_plain, (value, label))
    )
    return next(alike, "")


def _own_name(field: Field) -> str:
    *outer, last = map(_plain, field.names)
    return "".join([*(name for name in outer if name not in _WRAPPERS), last])


def _suits(field: Field, name: str) -> bool:
    if name == "email":
        return 2 * sum(bool(parse_addresses(value)) for value in field.values) > len(field.values)
    if name == "state":  # As often a status as a place.
        return len(field.names) > 1 or not any(value.islower() for value in field.values)
    return True


def _plain(name: str) -> str:
    return "".join(words(name))
