import pytest

from core.tables import reading as tables
from core.tables.reading import UnreadableFile
from suppression.rules.files import reading
from tests.suppression import files
from tests.suppression.files import (
    ADA,
    BEN,
    CONTACTS,
    CY,
    DAN,
    RECIPIENTS,
    UNSUBSCRIBES,
    archive,
    read,
    workbook,
)

FLAGGED_CONTACTS = {"unsubscribed": {ADA}, "hard_bounce": {BEN}}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (CONTACTS, FLAGGED_CONTACTS),
        (UNSUBSCRIBES, {"unsubscribed": {ADA, DAN}, "hard_bounce": {BEN}, "spam_complaint": {CY}}),
        (RECIPIENTS, {"unsubscribed": {ADA}, "hard_bounce": {BEN}, "spam_complaint": {CY}}),
        (f"Email,Status\n{ADA},Unsubscribed\n{BEN},cleaned\n{CY},subscribed\n", FLAGGED_CONTACTS),
        (f"{ADA},unsubscribed\n{BEN},bounced\n{CY},active\n", FLAGGED_CONTACTS),
        (f"Email,Unsubscribed at\n{ADA},01/02/2026\n{BEN},\n", {"unsubscribed": {ADA}}),
        (f"Email,Subscribed\n{ADA},no\n{BEN},yes\n", {"unsubscribed": {ADA}}),
        (f"Email,Unsubscribed,Bounced\n{ADA},yes,1\n", {"unsubscribed": {ADA}, "hard_bounce": {ADA}}),
        (f"Email,Reason\n{ADA},Spam complaint\n{BEN},asked us\n", {"spam_complaint": {ADA}, "manual": {BEN}}),
        (files.MAILCHIMP_UNSUBSCRIBED, {"unsubscribed": {ADA, BEN}}),
        (files.MAILCHIMP_CLEANED, {"hard_bounce": {ADA, BEN}}),
        (f"Email,Unsubscribed,Unsubscribe source\n{ADA},yes,Spam\n", {"unsubscribed": {ADA}}),
        (f"Email,Reason\n{ADA},Legal request - never contact (earlier mail bounced)\n", {"manual": {ADA}}),
        (f"Email,Status\n{ADA},Do not mail\n{BEN},active\n", {"manual": {ADA}}),
        (f"Email,Status,Bounce type\n{ADA},bounced,hard\n{BEN},bounced,soft\n", {"hard_bounce": {ADA}}),
        (f"Email,Event,Type\n{ADA},bounce,hard\n{BEN},bounce,soft\n", {"hard_bounce": {ADA}}),
        (f"Email,Status,Source\n{ADA},unsubscribed,API\n{BEN},engaged,Manual\n", {"unsubscribed": {ADA}}),
        (f"Email,Hard bounce,Soft bounce\n{ADA},yes,yes\n{BEN},no,yes\n", {"hard_bounce": {ADA}}),
        (f"Email,Unsubscribed,SMS opt-out\n{ADA},yes,no\n{BEN},no,yes\n", {"unsubscribed": {ADA}}),
        (f"Email,Channel,Status\n{ADA},email,opted out\n{BEN},SMS,opted out\n", {"unsubscribed": {ADA}}),
        (f"Email,Complained,https://example.com/spam\n{ADA},1,\n{BEN},,1\n", {"spam_complaint": {ADA}}),
        ("Email,Status\n" + f"{BEN},active\n" * 3_000 + f"{ADA},unsubscribed\n", {"unsubscribed": {ADA}}),
        (f"Email,Unsubscribed\n{ADA},✅\n{BEN},\n", {"unsubscribed": {ADA}}),
        (f"E-Mail;Abgemeldet am\n{ADA};01.02.2026\n{BEN};\n", {"unsubscribed": {ADA}}),
        (f"Email,Opt-out\n{ADA},2026-01-01\n{BEN},0000-00-00\n{CY},00/01/1900\n", {"unsubscribed": {ADA}}),
        (f"Email,Bounce type\n{ADA},Hard\n{BEN},Transient\n{CY},never\n", {"hard_bounce": {ADA}}),
        (f"Email,Status\n{ADA},Bounced\n{BEN},Never bounced\n{CY},nonsubscribed\n", {"hard_bounce": {ADA}}),
        (f"Email,Status\n{ADA},unsubscribed\n{BEN},bounced\n{CY},inactive\n", FLAGGED_CONTACTS),
        (f"Email,Opt out,Hard bounce count\n{ADA},yes,0\n{BEN},no,2\n{CY},no,0\n", FLAGGED_CONTACTS),
        (f"Email,Status\n{ADA},Opt-out\n{BEN},Unengaged Marketable\n", {"unsubscribed": {ADA}}),
        (f"Email,DateRemoved,Reason\n{ADA},2026-01-01,Unsubscribed\n", {"unsubscribed": {ADA}}),
        (
            f"Email,Suppressed,Suppressed reason\n{ADA},true,hard bounce\n{BEN},false,\n",
            {"hard_bounce": {ADA}},
        ),
        (f"Email,Newsletter\n{ADA},Unsubscribed\n{BEN},Awaiting verification\n", {"unsubscribed": {ADA}}),
        (f"Email,OptOut_Date,optout_nl\n{ADA},2026-01-01,161\n", {"unsubscribed": {ADA}}),
    ],
)
def test_only_flagged_rows_are_suppressed_each_for_its_own_reason(content, expected):
    result = read(content)

    assert (result.questions, result.addresses, result.problems) == ([], expected, [])


@pytest.mark.parametrize(
    "content",
    [
        CONTACTS.replace(",", ";").replace("true", "WAHR").replace("false", "FALSCH"),
        CONTACTS.replace(",", ";").replace("true", "PRAWDA").replace("false", "FAŁSZ"),
        CONTACTS.replace(",", ";").replace("true", "ИСТИНА").replace("false", "ЛОЖЬ"),
        CONTACTS.replace(",", " | "),
        CONTACTS.upper(),
        CONTACTS.replace("\n", "\r"),
        CONTACTS.replace("\n", ",,\r\n,,,\r\n"),
        "sep=;\n" + CONTACTS.replace(",", ";"),
        "Contacts, December\n\n" + CONTACTS,
        CONTACTS + CONTACTS,
        CONTACTS.encode("utf-8-sig"),
        CONTACTS.encode("cp1252"),
        CONTACTS.replace(",", "\t").encode("utf-16"),
        archive({"all-contacts.csv": CONTACTS, "summary.txt": "4 records"}),
        workbook(Notes=[["Read me"]], Contacts=[row.split(",") for row in CONTACTS.splitlines()], at=(2, 1)),
        workbook(
            Sheet=[["Email", "Unsubscribed", "Bounced"], [ADA, True, 0], [BEN, False, 1], [CY, False, 0]]
        ),
    ],
    ids=range(16),
)
def test_a_list_reads_the_same_however_it_was_saved(content):
    result = read(content)

    assert (result.addresses, result.problems) == (FLAGGED_CONTACTS, [])


@pytest.mark.parametrize(
    "content",
    [
        f"{ADA}\n{BEN}",
        f"E-mail address\n  {ADA.upper()}\xa0\n\n{BEN}\n{ADA}\n",
        f"{ADA}, {BEN}",
        f"{ADA}\xa0\r\n{BEN}\r\n".encode("cp1252"),
        f"```csv\n# Exported in March\n{ADA}\n{BEN}\n```",
        f"Email\n{ADA};{BEN};\n",
        f'"Lovelace, Ada" <{ADA}>\nmailto:{BEN}\n',
        f'Email\n"Ada <{ADA}>; {BEN}"\n',
        f"Opt-outs\n{ADA}\n{BEN}\n",
        f"Unsubscribed,\nMarch 2026,\n\nAda,{ADA}\nBen,{BEN}\n",
        f"Ada,{ADA}\nBen,{BEN}\n",
        f"Email,Name,State,Added\n{ADA},Ada,OR,2026-01-01\n{BEN},Ben,CA,2026-01-02\n",
        f"Name;Courriel\nAda;'{ADA}'\nBen;{BEN}\n",
    ],
)
def test_a_list_without_status_columns_suppresses_every_row_for_the_chosen_reason(content):
    result = read(content, reason="unsubscribed")

    assert (result.addresses, result.problems) == ({"unsubscribed": {ADA, BEN}}, [])


def test_a_word_processors_punctuation_is_straightened():
    assert read("\u201co\u2019neil@a\u2013b.example\u201d").addresses == {"manual": {"o'neil@a-b.example"}}


def test_bad_rows_are_reported_by_line_and_the_rest_is_kept():
    content = (
        "Email,Note,Unsubscribed\n"
        f'{ADA},"two\nlines",yes\n'
        "ben at example.com,,yes\n"
        "\n"
        ",,yes\n"
        f"{CY},,no\n"
        f"{DAN},one, two,yes\n"
        "@gmail.com,,yes\n"
        "zoÃ«@example.com,,yes\n"
        "*@rival.example,,yes\n"
    )

    result = read(content)

    assert result.addresses == {"unsubscribed": {ADA, "@rival.example"}}
    causes = ["not an email address", "no address", "more cells", "provider", "not an"]
    assert [line for line, _ in result.problems] == [4, 6, 8, 9, 10]
    assert all(cause in problem for cause, (_, problem) in zip(causes, result.problems, strict=True))


@pytest.mark.parametrize("mistyped", ["ben.gmail.com", "ben at gmail dot com", "ben@gmail"])
def test_a_mistyped_first_address_is_not_taken_for_a_title(mistyped):
    assert [line for line, _ in read(f"{mistyped}\n{ADA}\n").problems] == [1]


@pytest.mark.parametrize(
    "content",
    [
        f"Email,Bounced\n{ADA},yes\n{BEN},unknown\n".encode(),
        f"Email;Bounced\n{ADA};PRAWDA\n{BEN};FAŁSZ\n".encode("cp1250"),
        f"Email;Unsubscribed\n{ADA};TRUE\n{BEN};ИСТИНА\n".encode("cp1251"),
        f"Email,Unsubscribed\n{ADA},yes\n{BEN},not interested\n",
        f"Email,Unsubscribed\n{ADA},yes\n{BEN},No (checked 2026)\n",
        f"Email,Subscribed\n{ADA},yes\n{BEN},❌\n",
    ],
)
def test_a_flag_that_is_not_understood_is_asked_about(content):
    assert len(read(content).questions) == 1


@pytest.mark.parametrize(
    "content",
    [
        f"E-post;Spärrad\n{ADA};SANT\n{BEN};FALSKT\n",
        f"Email;Wypisany\n{ADA};PRAWDA\n{BEN};FAŁSZ\n".encode("cp1250"),
        f"Email;Отписан\n{ADA};ИСТИНА\n{BEN};ЛОЖЬ\n".encode("cp1251"),
        f"Correo;Excluir\n{ADA};Sí\n{BEN};No\n".encode("cp1252"),
        f"Email,Remove\n{ADA},x\n{BEN},\n",
        f"Email,DNC\n{ADA},1\n{BEN},\n",
        f"Email,Not unsubscribed\n{ADA},no\n{BEN},yes\n",
        "Email,Remove\n" + f"{BEN},\n" * tables.SAMPLE_ROWS + f"{ADA},yes\n",
    ],
    ids=range(8),
)
def test_flags_under_an_unknown_heading_never_suppress_every_row(content):
    assert read(content).questions


def test_a_workbooks_bad_rows_carry_the_row_numbers_that_excel_shows():
    assert [line for line, _ in read(workbook(Sheet=[["Email"], [ADA], [42]], at=(3, 2))).problems] == [6]


@pytest.mark.parametrize(
    ("content", "cause", "answer"),
    [
        (f"Work,Home\n{ADA},{BEN}\n", "Name the address column", {"address_column": "work"}),
        (workbook(Left=[[ADA]], Stayed=[[BEN]]), "Name the sheet", {"sheet": "left"}),
    ],
    ids=["two address columns", "two sheets"],
)
def test_an_ambiguous_file_is_refused_until_its_owner_answers(content, cause, answer):
    with pytest.raises(UnreadableFile, match=cause):
        read(content)

    assert read(content, **answer).addresses == {"manual": {ADA}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no usable email address"),
        (f'Email,Name\n{ADA},"Ada\n{BEN},Ben\n', "Line 2 opens a quotation mark"),
        (workbook(Sheet=[[ADA]])[:-200], "damaged"),
        (archive({"slides.pptx": "x"}), "not a CSV file"),
        ("x," * 600_000, "A line has more than"),
        ("x" * 200_000, "Line 1 has a cell of more than"),
        (workbook(Sheet=[[ADA], *[[]] * 5_000, [None] * 16_000 + ["stray"]]), "more than 30,000,000 cells"),
    ],
    ids=range(7),
)
def test_an_unreadable_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read(content)


def test_files_past_the_limits_are_refused(monkeypatch):
    monkeypatch.setattr(tables, "MAX_FILE_BYTES", 1_000)
    monkeypatch.setattr(reading, "MAX_ROWS", 2)

    with pytest.raises(UnreadableFile, match="larger than"):
        read(archive({"list.csv": f"{ADA}\n" * 100}))
    with pytest.raises(UnreadableFile, match="more than 2 rows"):
        read(f"{ADA}\n" * 3)
