// `node client.js NAME ARGUMENTS` runs one of the functions below on a JSON object, and prints its result as JSON.
import * as grid from "@azure/eventgrid";
import * as namespaces from "@azure/eventgrid-namespaces";
import * as github from "@octokit/webhooks-methods";
import cloudevents from "cloudevents";
import {Webhook} from "standardwebhooks";

const options = {allowInsecureConnection: true, retryOptions: {maxRetries: 0}};

async function getStatus(promise) {
    try {
        await promise;
        return 200;
    } catch (error) {
        if (!error.statusCode) throw error;
        return error.statusCode;
    }
}

async function sendToTopic({url, key, schema, events, token}) {
    let credential = new grid.AzureKeyCredential(key);
    if (token) {
        const expiry = new Date(Date.now() + token.seconds * 1000);
        const signature = await grid.generateSharedAccessSignature(token.url || url, credential, expiry);
        credential = new grid.AzureSASCredential(signature);
    }
    return getStatus(new grid.EventGridPublisherClient(url, schema, credential, options).send(events));
}

const commands = {
    async eventGridSend({requests}) {
        const statuses = [];
        for (const request of requests) statuses.push(await sendToTopic(request));
        return statuses;
    },

    async eventGridRead({eventGrid, cloudEvents}) {
        const reader = new grid.EventGridDeserializer();
        return Promise.all([
            ...eventGrid.map((body) => reader.deserializeEventGridEvents(body)),
            ...cloudEvents.map((body) => reader.deserializeCloudEvents(body)),
        ]);
    },

    // Publishes three events, settles each in another way, and receives once more.
    async namespaceRound({url, topic, subscription, publisherKey, subscriberKey}) {
        const createCredential = (key) => new grid.AzureKeyCredential(key);
        const sender = new namespaces.EventGridSenderClient(url, createCredential(publisherKey), topic, options);
        const receiver = new namespaces.EventGridReceiverClient(
            url, createCredential(subscriberKey), topic, subscription, options);
        const createEvent = (id) => ({id, type: "order.placed", source: "/shop", data: {id}});
        await sender.sendEvents(createEvent("kept"));
        await sender.sendEvents([createEvent("released"), createEvent("rejected")]);

        const first = [];
        while (first.length < 3) first.push(...(await receiver.receiveEvents({maxEvents: 10})).details);
        const [acknowledged, released, rejected] = first.map((detail) => detail.brokerProperties.lockToken);
        const results = [
            await receiver.renewEventLocks([acknowledged]),
            await receiver.acknowledgeEvents([acknowledged, "unknown"]),
            await receiver.releaseEvents([released]),
            await receiver.rejectEvents([rejected]),
        ];
        return {first, results, second: (await receiver.receiveEvents({maxEvents: 10})).details};
    },

    async cloudEventsSend({url, event}) {
        for (const mode of [cloudevents.Mode.BINARY, cloudevents.Mode.STRUCTURED]) {
            const emit = cloudevents.emitterFor(cloudevents.httpTransport(url), {mode});
            const response = await emit(new cloudevents.CloudEvent({...event, id: mode}));
            if (response.body !== "{}") throw new Error(response.body);
        }
        return null;
    },

    cloudEventsRead: ({requests}) => requests.map((request) => cloudevents.HTTP.toEvent(request)),

    standardSign({secret, id, body}) {
        const now = new Date();
        return {
            "webhook-id": id,
            "webhook-timestamp": String(Math.floor(now / 1000)),
            "webhook-signature": new Webhook(secret).sign(id, now, body),
        };
    },

    standardVerify: ({secrets, body, headers}) => secrets.map((secret) => new Webhook(secret).verify(body, headers)),

    githubSign: ({secret, body}) => github.sign(secret, body),

    githubVerify: ({secret, body, signature}) => github.verify(secret, body, signature),
};

Promise.resolve(commands[process.argv[2]](JSON.parse(process.argv[3])))
    .then((result) => console.log(JSON.stringify(result)));
