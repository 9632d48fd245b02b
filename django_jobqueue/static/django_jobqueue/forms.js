// What every form of the console needs: it is sent once, and Back shows what was typed and nothing else.
'use strict';
{
    const MOST_VALUES = 100;
    const RESEND_AFTER_MS = 5000;
    const isPost = (form) => form.getAttribute('method')?.toLowerCase() === 'post';

    // The server guards against a second request too, but this way the answer to the first is shown.
    // It may be a download, or be given up on, so the form does not stay blocked.
    let sent;
    const wasSent = () => sent && !sent.defaultPrevented;
    addEventListener('submit', (event) => {
        if (!isPost(event.target)) return;
        if (wasSent() && event.timeStamp - sent.timeStamp < RESEND_AFTER_MS) {
            event.preventDefault();
            event.stopImmediatePropagation();
        } else {
            sent = event;
        }
    }, true);

    // Set from sending a form until the console's next page. After an error page it is still there.
    const UNANSWERED = 'jobqueue-unanswered';
    const pageId = String(performance.timeOrigin);
    const cameBack = performance.getEntriesByType('navigation')[0]?.type === 'back_forward';
    if (!cameBack) sessionStorage.removeItem(UNANSWERED);
    addEventListener('submit', () => sessionStorage.setItem(UNANSWERED, pageId));

    // A page that the browser kept whole is used up once it has been answered.
    addEventListener('pageshow', (event) => {
        if (!event.persisted || !wasSent()) return;
        if (sessionStorage.getItem(UNANSWERED) === pageId) sent = null;
        else location.replace(location.href.split('#')[0]);
    });

    // Django refuses a request with over 1,000 values. See unpack_long_lists().
    addEventListener('formdata', ({target: form, formData}) => {
        if (!form.elements._shown) return;
        const long = [...new Set(formData.keys())].filter((name) => formData.getAll(name).length > MOST_VALUES);
        if (!long.length) return;
        formData.set('_packed', JSON.stringify(Object.fromEntries(long.map((name) => [name, formData.getAll(name)]))));
        long.forEach((name) => formData.delete(name));
    }, true);

    // A draft is the whole form, with the hidden values that say what the page first showed.
    // So the server tells edits from old values as it does for a page that stayed open.
    const draftControls = (form) => [...form.elements].filter(
        ({name, type}) => name && name !== 'csrfmiddlewaretoken' && !['password', 'file', 'submit'].includes(type),
    );
    const isTickable = (control) => ['checkbox', 'radio'].includes(control.type);
    const keyOf = (control) => (isTickable(control) ? `${control.name}=${control.value}` : control.name);

    function read(control) {
        if (control.options) return [...control.selectedOptions].map((option) => [option.value, option.text]);
        return isTickable(control) ? control.checked : control.value;
    }

    function write(control, value) {
        if (!control.options) {
            control[isTickable(control) ? 'checked' : 'value'] = value;
            return;
        }
        const wanted = new Map(value);
        for (const option of control.options) option.selected = wanted.delete(option.value);
        for (const [key, text] of wanted) control.add(new Option(text, key, false, true));
        window.django?.jQuery?.(control).trigger('change.select2');
    }

    function fill(form, values) {
        for (const control of draftControls(form)) {
            if (keyOf(control) in values) write(control, values[keyOf(control)]);
        }
    }

    // Times in the draft would be read in another zone than the one that the page names.
    function isInOtherZone(form, values) {
        const times = [...form.querySelectorAll('[type=datetime-local]')];
        return values._zone !== form.elements._zone.value && times.some(({name}) => values[name]);
    }

    const typed = new Set();
    addEventListener('input', ({target}) => target.name && target.form?.elements._shown && typed.add(target.name));

    addEventListener('DOMContentLoaded', () => {
        for (const form of document.forms) {
            if (isPost(form)) form.autocomplete = 'off';
        }
        const form = document.querySelector('[name=_shown]')?.form;
        if (!form) return;
        const store = (draft) => history.replaceState({...history.state, jobqueueDraft: draft}, '');
        const keep = () => {
            if (!typed.size) return;
            const values = Object.fromEntries(draftControls(form).map((control) => [keyOf(control), read(control)]));
            store({typed: [...typed], values, sentFrom: wasSent() && sent.target === form ? pageId : null});
        };

        // For card.js: the names of the fields that hold the person's own values, and how to keep them.
        form.jobqueue = {typed, keep};
        form.elements._shown.dataset.typed?.split(' ').filter(Boolean).forEach((name) => typed.add(name));
        const draft = history.state?.jobqueueDraft;
        const isAnswered = draft?.sentFrom && draft.sentFrom !== sessionStorage.getItem(UNANSWERED);
        if (draft && cameBack && !isAnswered && !isInOtherZone(form, draft.values)) {
            draft.typed.forEach((name) => typed.add(name));
            form.jobqueue.restore = () => fill(form, draft.values);
            form.jobqueue.restore();
        } else if (typed.size) {
            keep();
        } else if (draft) {
            store(null);
        }

        let pause;
        form.addEventListener('change', keep);
        form.addEventListener('input', () => {
            clearTimeout(pause);
            pause = setTimeout(keep, 500);
        });
        form.addEventListener('submit', keep);
    });
}
