{% autoescape off %}
// {{ action.name }}
// Secret: SPILLWAY_API_KEY.
// Properties to include: {{ action.properties|join:", "|default:"each variable of the source, under its name" }}.
// String outputs: {{ action.refused|join:", " }}.
const axios = require("axios");

const {{ target.name|upper }} = "{{ target.example }}"; // {{ target.description }}
const WORKFLOW_ID = ""; // The number after /flow/ in this workflow's address.

const SPILLWAY_URL = {{ url }};
const REFUSED = {{ refused }};

exports.main = async (event) => {
  const body = {
    ...event.inputFields,
    {{ target.name }}: {{ target.name|upper }},{% if action.is_for_contacts %}
    contact_id: String(event.object.objectId),{% else %}
    object_type: event.object.objectType,
    object_id: String(event.object.objectId),
    variables: Object.entries(event.inputFields ?? {})
      .filter(([, value]) => value !== null)
      .map(([name, value]) => `${name}=${value}`)
      .join("\n"),{% endif %}
    execution_id: event.callbackId,
    workflow_id: WORKFLOW_ID,
  };
  try {
    const { data } = await axios.post(SPILLWAY_URL, body, {
      headers: { Authorization: `Bearer ${process.env.SPILLWAY_API_KEY}` },
      timeout: 15000,
      maxRedirects: 0,
    });
    const isComplete = Object.keys(REFUSED).every((name) => typeof data?.[name] === "string");
    return { outputFields: isComplete ? data : REFUSED };
  } catch (error) {
    const status = error.response?.status;
    if (status === 429 || status >= 500) {
      // HubSpot runs the action again later when this is rethrown. The request holds the key: keep it out of logs.
      for (const part of [error, error.response]) part.config = part.request = undefined;
      throw error;
    }
    console.error(`Spillway did not answer: ${error.message}`, error.response?.data ?? "");
    return { outputFields: REFUSED };
  }
};
{% endautoescape %}
