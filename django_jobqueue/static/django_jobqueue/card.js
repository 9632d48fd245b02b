// The entry's card: picks the object, and previews the schedule while it is typed.
'use strict';
// On a slow connection people type before the page has loaded.
const jobqueueTypedEarly = new Set();
addEventListener('input', (event) => event.target.name && jobqueueTypedEarly.add(event.target.name));

addEventListener('DOMContentLoaded', () => {
    const form = document.getElementById('jobqueueentry_form');
    const preview = document.getElementById('jq-preview');
    if (!form || !preview) return;
    const {object_type: type, object_id: object} = form.elements;
    const touched = new Set(jobqueueTypedEarly);
    const loaded = new FormData(form);

    // Only the answer to the newest question counts.
    function latestOnly(ask, show) {
        let newest = 0;
        return async () => {
            const mine = ++newest;
            const response = await ask().catch(() => null);
            const html = response?.ok && !response.redirected ? await response.text() : null;
            if (mine === newest && html !== null) show(new DOMParser().parseFromString(html, 'text/html'));
        };
    }

    const showPreview = latestOnly(
        () => fetch(preview.dataset.url, {method: 'POST', body: new FormData(form)}),
        (page) => preview.replaceChildren(...page.body.childNodes),
    );

    function takeDefault(control, fresh) {
        if (control.type === 'checkbox') {
            control.checked = fresh.checked;
        } else if (control.matches('.admin-autocomplete')) {
            control.replaceChildren(...fresh.children);
            django.jQuery(control).trigger('change.select2');
        } else {
            control.value = fresh.value;
        }
    }

    // The same page for the other object has its options and, for a new entry, its defaults.
    const showObject = latestOnly(
        () => {
            const url = new URL(location.href);
            url.searchParams.set('object_type', type.value);
            url.searchParams.set('object_id', object.value);
            return fetch(url, {headers: {'X-Jobqueue-Refresh': '1'}});
        },
        (page) => {
            const fresh = page.getElementById(form.id);
            if (!document.getElementById('jq-status')) {
                for (const control of form.querySelectorAll('.jq-group [name]:not(#jq-options *), [name=_shown]')) {
                    const other = fresh.elements[control.name];
                    if (other && !touched.has(control.name) && control !== type && control !== object) {
                        takeDefault(control, other);
                    }
                }
            }
            document.getElementById('jq-options').replaceWith(page.getElementById('jq-options'));
            showPreview();
        },
    );

    function showWhatApplies() {
        form.querySelector('.field-email_to')?.parentElement.toggleAttribute(
            'hidden', type.value !== 'report' && !form.elements.email_to.value && !form.querySelector('.field-email_to.errors'),
        );
        const caption = object.selectedOptions[0]?.dataset.caption ?? '';
        form.querySelector('.field-object_caption .readonly').textContent = caption || '-';
        form.elements.description.placeholder = caption;
    }

    if (type && object) {
        showWhatApplies();
        if (touched.size || (!document.getElementById('jq-status') && object.value)) showPreview();
        // After a refused save the page holds what was typed, which no default may replace.
        if (form.querySelector('.errornote')) {
            for (const control of form.elements) touched.add(control.name);
            touched.delete('_shown');
        }
        const picked = () => {
            type.value = object.selectedOptions[0].dataset.type ?? type.value;
            showWhatApplies();
            showObject();
        };
        object.addEventListener('change', picked);
        if (jobqueueTypedEarly.has(object.name)) picked();
        type.addEventListener('change', () => {
            if (object.selectedOptions[0]?.dataset.type !== type.value) object.selectedIndex = 0;
            showWhatApplies();
            showObject();
        });
    }

    let pause;
    function edited(event) {
        if (!event.target.name) return;
        touched.add(event.target.name);
        clearTimeout(pause);
        if (preview.dataset.url) pause = setTimeout(showPreview, 250);
    }
    form.addEventListener('input', edited);
    // Select2 and the admin's pop-ups announce a change through jQuery only; the latter once on loading, too.
    window.django?.jQuery?.(form).on('change', 'select', (event) => {
        if (event.target.value !== loaded.get(event.target.name) || event.target.multiple) edited(event);
    });
    window.django?.jQuery?.(() => form.querySelectorAll('.select2-search__field, .select2-selection').forEach(labelSearch));

    function labelSearch(control) {
        const label = control.closest('.jq-field').querySelector('label');
        control.setAttribute('aria-labelledby', label.id);
        control.querySelector('[role=textbox]')?.setAttribute('aria-labelledby', label.id);
    }

    addEventListener('submit', (event) => {
        const unsaved = event.target.closest('.jq-buttons') && touched.size;
        const questions = [unsaved && document.querySelector('[data-unsaved]').dataset.unsaved, event.submitter?.dataset.confirm];
        if (!questions.filter(Boolean).every((question) => confirm(question))) event.preventDefault();
    });
});
