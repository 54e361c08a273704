"""The requests and answers that the routes and the client share."""
