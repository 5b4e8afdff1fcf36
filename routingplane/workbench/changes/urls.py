from django.urls import path

from routingplane.workbench.changes import history, reviewing, upload

urlpatterns = [
    path("history/", history.history, name="history"),
    path("history/<int:number>/", history.version, name="version"),
    path("history/<int:number>/export/", history.export, name="export_version"),
    path("history/<int:number>/roll-back/", history.roll_back, name="roll_back"),
    path("draft/", reviewing.draft_page, name="draft"),
    path("draft/mode/", reviewing.set_mode, name="review_mode"),
    path("draft/approve/", reviewing.approve, name="approve_draft"),
    path("draft/publish/", reviewing.publish_draft, name="publish_draft"),
    path("draft/discard/", reviewing.discard, name="discard_draft"),
    path("draft/variables/", reviewing.adopt_variables, name="adopt_variables"),
    path("upload/", upload.upload, name="upload"),
    path("upload/apply/", upload.apply_upload, name="apply_upload"),
]
