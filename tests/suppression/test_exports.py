import pytest

from suppression.rules.files.exports import exports, recognize
from tests.suppression.files import read

REASONS = {"unsub": "unsubscribed", "bounce": "hard_bounce", "spam": "spam_complaint", "block": "manual"}

# Rows are parted by |, and an address's name gives the right result.
SAMPLES = {
    "Klaviyo": "Email,Email Marketing Consent,SMS Marketing Consent,Email Suppressions"
    '|keep@,SUBSCRIBED,UNSUBSCRIBED,[]|bounce@,SUBSCRIBED,,"[""HARD_BOUNCE""]"'
    '|block@,NEVER_SUBSCRIBED,,"[""INVALID_EMAIL"", ""USER_SUPPRESSED""]"',
    "Shopify": "Email,Accepts Email Marketing,Accepts SMS Marketing,Tax Exempt"
    "|keep@,yes,no,no|unsub@,no,yes,no",
    "Kit": "first_name,email_address,created_at,status|A,keep@,,cold|B,unsub@,,cancelled|C,spam@,,complained",
    "Substack": "email,active_subscription,plan,email_disabled|keep@,false,other,false|unsub@,true,paid,true",
    "Ghost": "email,subscribed_to_emails,complimentary_plan|keep@,true,false|unsub@,false,true",
    "Mandrill": "email,reason,detail,expires_at|keep@,soft-bounce,,|bounce@,hard-bounce,,|unsub@,unsub,,",
    "Mailgun": "address,code,error,created_at|bounce@,550,No such user,|keep@,452,Try later,",
    "Postmark": "EmailAddress,SuppressionReason,Origin"
    "|bounce@,HardBounce,Recipient|block@,ManualSuppression,Admin",
    "SparkPost": "recipient,type,source,description|spam@,non_transactional,Spam Complaint,"
    "|bounce@,transactional,Bounce Rule,550",
    "Amazon SES": "EmailAddress,Reason,LastUpdateTime|bounce@,BOUNCE,|spam@,COMPLAINT,",
    "Salesforce Marketing": "Subscriber Key,Email,Status"
    "|1,keep@,Bounced|2,bounce@,Held|3,unsub@,Unsubscribed",
    "Salesforce's": "Email,HasOptedOutOfEmail,DoNotCall|keep@,false,true|unsub@,true,false",
    "Dynamics": "Email,Do not allow Bulk Emails,Do not allow Mails,Status|keep@,Allow,Do Not Allow,Inactive"
    "|unsub@,Do Not Allow,Allow,Active",
    "Marketo": "Email,Unsubscribed,Marketing Suspended,Email Invalid|keep@,0,0,0|block@,0,1,0|bounce@,0,0,1",
    "Intercom": "Email,Unsubscribed from Emails,Has hard bounced,Marked email as spam"
    "|keep@,false,false,false"
    "|spam@,false,false,true|bounce@,false,true,false",
    "Wix": "Email 1,Email 2,Email subscriber status,SMS subscriber status"
    "|keep@,,Never subscribed,Unsubscribed"
    "|unsub@,keep2@,Unsubscribed,",
    "Braze": "email,email_subscribe,push_subscribe|keep@,opted_in,unsubscribed|unsub@,unsubscribed,opted_in",
    "Brevo": "Email_ID,Hard_Bounce_Date,Soft_Bounce_Date|keep@,,01-10-2026 10:00|bounce@,01-10-2026 10:00,",
    "HubSpot's contacts": "Record ID,Email,Status,Marketing emails bounced,Opted out of email: News"
    "|1,keep@,Inactive,2,|2,unsub@,Active,,true",
}


@pytest.mark.parametrize("service", SAMPLES)
def test_a_known_export_is_named_and_read_with_no_question(service):
    content = SAMPLES[service].replace("|", "\n").replace("@", "@example.com")

    result = read(content)

    assert result.explanation.startswith(f"Recognized as {service}")
    assert result.questions == []
    assert result.addresses == {
        reason: {f"{name}@example.com"} for name, reason in REASONS.items() if f"{name}@" in content
    }


@pytest.mark.parametrize("export", exports(), ids=lambda export: export.name)
def test_each_export_is_recognized_by_each_of_its_signs(export):
    assert {recognize(sign).name for sign in export.signs + export.exactly} == {export.name}


def test_a_word_that_one_service_gives_a_meaning_is_asked_about_elsewhere():
    assert read("Email,Plan,Status\nada@example.com,Pro,cancelled\n").questions == [
        ("status", "cancelled", 1)
    ]
