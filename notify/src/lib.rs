//! Alarm state, and notifications by email, SMS, MMS and webhook, added through the registry.
//!
//! A channel is a few operators that address rows and hold repeats back, and then a sink that words each message and
//! hands it to the delivery layer.

mod access;
mod address;
mod alarm;
mod alert;
mod channel;
mod hold;
mod mail;
mod pile;
mod web;
mod wording;

pub fn register(registry: &mut millrace_core::Registry) {
    registry.add_algorithm(alarm::ALGORITHM);
    let connectors = [mail::EMAIL, mail::SMS, mail::MMS, web::webhook::CONNECTOR, web::twilio::CONNECTOR];
    connectors.into_iter().for_each(|connector| registry.add_connector(connector));
}
