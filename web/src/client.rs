//! The page's side of a worker. Each set of files gets a worker of its own, so ending it cancels the reading and
//! gives back all its memory.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use gloo_events::EventListener;
use js_sys::{Array, Function, Promise};
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, MessageEvent, WorkerOptions, WorkerType};
use yew::platform::spawn_local;
use yew::prelude::*;

use crate::browser::{self, Given};
use crate::protocol::{Progress, Request, reply};

/// For each request that is under way, the functions that settle its promise.
type Waiting = Rc<RefCell<HashMap<u32, (Function, Function)>>>;

struct Running {
    worker: web_sys::Worker,
    waiting: Waiting,
    last_id: Cell<u32>,
    _listeners: [EventListener; 2],
}

impl Drop for Running {
    fn drop(&mut self) {
        self.worker.terminate();
    }
}

/// A worker, which ends with its last handle.
#[derive(Clone)]
pub struct Worker(Rc<Running>);

impl PartialEq for Worker {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Worker {
    /// Starts a scheduler. It runs the page's own module, and so needs no download.
    pub fn scheduler() -> Result<Self, String> {
        Self::start("page", &wasm_bindgen::module(), Callback::noop())
    }

    fn reader(on_progress: Callback<Progress>) -> Result<Self, String> {
        Self::start("reader", &JsValue::NULL, on_progress)
    }

    fn start(name: &str, compiled: &JsValue, on_progress: Callback<Progress>) -> Result<Self, String> {
        let options = WorkerOptions::new();
        options.set_name(name);
        options.set_type(WorkerType::Module);
        let worker =
            web_sys::Worker::new_with_options("worker.js", &options).map_err(|error| browser::describe(&error))?;
        worker.post_message(compiled).map_err(|error| browser::describe(&error))?;
        let waiting = Waiting::default();
        let on_message = EventListener::new(&worker, "message", {
            let waiting = waiting.clone();
            move |event| {
                let message: Array = event.unchecked_ref::<MessageEvent>().data().unchecked_into();
                let (id, kind, body) = (message.get(0).as_f64().unwrap_or(0.0), message.get(1), message.get(2));
                if kind == reply::PROGRESS {
                    decode(&body).into_iter().for_each(|progress| on_progress.emit(progress));
                } else if let Some((done, failed)) = waiting.borrow_mut().remove(&(id as u32)) {
                    if kind == reply::DONE { done } else { failed }.call1(&JsValue::NULL, &body).ok();
                }
            }
        });
        let on_error = EventListener::new(&worker, "error", {
            let waiting = waiting.clone();
            move |_| fail_all(&waiting, "a part of the page could not be loaded; check the connection and try again")
        });
        Ok(Self(Rc::new(Running { worker, waiting, last_id: Cell::new(0), _listeners: [on_message, on_error] })))
    }

    async fn send(&self, request: &Request, files: &[Given]) -> Result<JsValue, String> {
        let Running { worker, waiting, last_id, .. } = &*self.0;
        let id = last_id.replace(last_id.get() + 1);
        let request = serde_json::to_string(request).map_err(|error| error.to_string())?;
        let blobs: Array = files.iter().map(|file| &file.blob).collect();
        let paths: Array = files.iter().map(|file| JsValue::from_str(&file.path)).collect();
        let reply = Promise::new(&mut |done, failed| drop(waiting.borrow_mut().insert(id, (done, failed))));
        let sent = worker.post_message(&Array::of4(&id.into(), &request.into(), &blobs, &paths));
        sent.map_err(|error| browser::describe(&error))?;
        JsFuture::from(reply).await.map_err(|error| browser::describe(&error))
    }

    /// The answer to `request`, of the type that the request's documentation names.
    pub async fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T, String> {
        decode(&self.send(request, &[]).await?)
    }

    /// The answer to a request for a download.
    pub async fn ask_for_blob(&self, request: &Request) -> Result<Blob, String> {
        Ok(self.send(request, &[]).await?.unchecked_into())
    }

    fn cancel(&self) {
        self.0.worker.terminate();
        fail_all(&self.0.waiting, "cancelled");
    }
}

fn fail_all(waiting: &Waiting, cause: &str) {
    for (_, failed) in waiting.take().into_values() {
        failed.call1(&JsValue::NULL, &cause.into()).ok();
    }
}

fn decode<T: DeserializeOwned>(body: &JsValue) -> Result<T, String> {
    serde_json::from_str(&body.as_string().unwrap_or_default()).map_err(|error| format!("{error}; reload the page"))
}

/// Opening files in a new worker. What was open before stays so until the new files have been read.
#[derive(Clone, PartialEq)]
pub struct Opening {
    /// Set while files are being read.
    pub progress: Option<Progress>,
    /// Why the last attempt failed.
    pub fault: Option<String>,
    /// Starts an attempt, with the files or the reason why there are none.
    pub open: Callback<(Request, Result<Vec<Given>, String>)>,
    /// Ends the attempt, and forgets its fault.
    pub cancel: Callback<()>,
}

/// Opens files and hands `on_open` the worker that holds them and its answer.
#[hook]
pub fn use_opening<T: DeserializeOwned + 'static>(on_open: Callback<(Worker, T)>) -> Opening {
    let (progress, fault) = (use_state(|| None), use_state(|| None));
    let attempt = use_mut_ref(|| None::<Worker>);
    // The page may change while files are read, and the answer goes to the page as it is then.
    let latest = use_mut_ref(Callback::noop);
    latest.replace(on_open);
    let cancel = use_callback((), {
        let (attempt, progress, fault) = (attempt.clone(), progress.setter(), fault.setter());
        move |(), ()| {
            attempt.take().iter().for_each(Worker::cancel);
            progress.set(None);
            fault.set(None);
        }
    });
    let open = use_callback((), {
        let (cancel, progress, fault) = (cancel.clone(), progress.setter(), fault.setter());
        move |(request, files): (Request, Result<Vec<Given>, String>), ()| {
            cancel.emit(());
            let shown = progress.clone();
            let (files, reader) =
                match files.and_then(|files| Ok((files, Worker::reader((move |it| shown.set(Some(it))).into())?))) {
                    Ok(started) => started,
                    Err(cause) => return fault.set(Some(cause)),
                };
            attempt.replace(Some(reader.clone()));
            progress.set(Some(Progress { doing: "Opening…".to_owned(), share: None }));
            let (attempt, progress, fault, latest) = (attempt.clone(), progress.clone(), fault.clone(), latest.clone());
            spawn_local(async move {
                let answer = reader.send(&request, &files).await.and_then(|body| decode(&body));
                if attempt.borrow_mut().take_if(|current| *current == reader).is_some() {
                    progress.set(None);
                    let on_open = latest.borrow().clone();
                    answer.map_or_else(|cause| fault.set(Some(cause)), |answer| on_open.emit((reader, answer)));
                }
            });
        }
    });
    Opening { progress: (*progress).clone(), fault: (*fault).clone(), open, cancel }
}

/// A request and what came of it.
pub type Answer<T> = Rc<(Request, Result<T, String>)>;

/// The latest answer from `reader`, which is to an earlier request until this one is answered.
///
/// One request is under way at a time, so scrolling or typing never queues up work that is no longer wanted.
#[hook]
pub fn use_answer<T: DeserializeOwned + 'static>(wanted: Option<(&Worker, Request)>) -> Option<Answer<T>> {
    let answer = use_state(|| None::<(Worker, Answer<T>)>);
    let busy = use_mut_ref(|| false);
    let (reader, request) = wanted?;
    let known = answer.as_ref().filter(|(from, _)| from == reader).map(|(_, known)| known.clone());
    if known.as_ref().is_none_or(|known| known.0 != request) && !busy.replace(true) {
        let reader = reader.clone();
        spawn_local(async move {
            let outcome = reader.ask(&request).await;
            busy.replace(false);
            answer.set(Some((reader, Rc::new((request, outcome)))));
        });
    }
    known
}
