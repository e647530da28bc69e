"""Small suppression lists in the shapes that people upload."""

import io
import zipfile
from collections import defaultdict

import xlsxwriter

from suppression.rules.files.layout import Options
from suppression.rules.files.reading import ListReader

ADA, BEN, CY, DAN = (f"{name}@example.com" for name in ("ada", "ben", "cy", "dan"))

CONTACTS = """\
Record ID,First Name,Email,Contact owner email,Unsubscribed from all email,Email hard bounce reason
101,Ada,ada@example.com,owner@example.org,true,
102,Ben,ben@example.com,owner@example.org,false,Unknown user
103,Zoë,zoe@example.com,owner@example.org,false,
104,Dan,dan@example.com,owner@example.org,,
"""
UNSUBSCRIBES = """\
Email,Portal Bounce,Portal Unsubscribe,Portal Spam Report,Global Bounce,Product news,Events
ada@example.com,FALSE,TRUE,FALSE,FALSE,FALSE,FALSE
ben@example.com,MAILBOX_FULL,FALSE,FALSE,FALSE,FALSE,FALSE
cy@example.com,FALSE,FALSE,TRUE,FALSE,FALSE,FALSE
dan@example.com,FALSE,FALSE,FALSE,FALSE,FALSE,TRUE
eve@example.com,FALSE,FALSE,FALSE,FALSE,FALSE,FALSE
"""
RECIPIENTS = """\
Recipient,Sent At,Not Sent Reason,Bounce Reason,Delivered,Opened,Bounce,Spam Report,Unsubscribed
ada@example.com,2026-12-01 09:00,,,TRUE,TRUE,FALSE,FALSE,TRUE
ben@example.com,2026-12-01 09:00,,UNKNOWN_USER,FALSE,FALSE,TRUE,FALSE,FALSE
cy@example.com,2026-12-01 09:00,PREVIOUS_SPAM,,FALSE,FALSE,FALSE,FALSE,FALSE
dan@example.com,2026-12-01 09:00,,TEMPORARY_PROBLEM,FALSE,FALSE,TRUE,FALSE,FALSE
eve@example.com,2026-12-01 09:00,NON_MARKETABLE_CONTACT,,FALSE,FALSE,FALSE,FALSE,FALSE
fay@example.com,2026-12-01 09:00,,,TRUE,TRUE,FALSE,FALSE,FALSE
"""
MAILCHIMP_UNSUBSCRIBED = """\
Email Address,GMTOFF,DSTOFF,UNSUB_TIME,UNSUB_CAMPAIGN_TITLE,UNSUB_CAMPAIGN_ID,UNSUB_REASON,UNSUB_REASON_OTHER
ada@example.com,0,1,"2026-03-01 10:00:00","Spring news",a1b2c3,NORMAL,
ben@example.com,1,0,"2026-03-02 10:00:00",,,"N/A (Unsubscribed by admin)",
"""
MAILCHIMP_CLEANED = """\
Email Address,GMTOFF,DSTOFF,CLEAN_TIME,CLEAN_CAMPAIGN_TITLE,CLEAN_CAMPAIGN_ID
ada@example.com,0,1,"2026-03-01 10:00:00","Spring news",a1b2c3
ben@example.com,1,0,"2026-03-02 10:00:00","Spring news",a1b2c3
"""


def read(content, **options):
    """The reader, with its `questions` as (column, value, rows), or else its `addresses` by reason."""
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    result = ListReader(file, Options(**options), recall=lambda fingerprint: {})
    result.questions = [
        (column.key, value.text, value.rows)
        for column in result.columns
        for value in column.values
        if value.meaning is None
    ]
    result.addresses = defaultdict(set)
    for address, reason, *_ in () if result.questions else result:
        result.addresses[reason].add(address)
    return result


def workbook(*, at=(0, 0), **sheets):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(at[0] + number, at[1], row)
    return stream.getvalue()


def archive(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return stream.getvalue()
