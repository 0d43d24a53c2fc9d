"""What an administrator does to a deployment's topics."""

from kafka import KafkaAdminClient, TopicPartition


def admin_of(deployment):
    return KafkaAdminClient(bootstrap_servers=deployment.settings.kafka.servers)


def create_topic(deployment, name, partitions=1, configs=None):
    new = {deployment.topic(name): {"num_partitions": partitions, "configs": configs or {}}}
    with admin_of(deployment) as admin:
        admin.create_topics(new, wait_for_metadata=True)


def delete_records(deployment, name, partitions=None):
    """As retention does: all records, of those partitions or of every one."""
    topic = deployment.topic(name)
    with admin_of(deployment) as admin:
        (described,) = admin.describe_topics([topic])
        numbers = partitions or range(len(described["partitions"]))
        admin.delete_records({TopicPartition(topic, number): -1 for number in numbers})
