from core.configuration.sections import Section
from portal.models import Account

SECTIONS = [Section(name="account", model=Account, fields=["api_limit", "retention"])]
