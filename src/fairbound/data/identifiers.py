from fairbound.data.giveaways import is_identifier as is_identifier
